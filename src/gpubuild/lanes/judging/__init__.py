"""From the events of pytest processes to results, and from those to a verdict."""
