"""The plugins that write down what happens in a pytest process."""
