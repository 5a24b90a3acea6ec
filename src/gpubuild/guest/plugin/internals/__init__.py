"""All that the plugin uses of other projects' private interfaces, with a module for each."""
