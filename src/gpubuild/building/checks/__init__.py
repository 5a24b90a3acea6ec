"""What can be told before a build, with nothing compiled. `doctor` and `build` both ask."""
