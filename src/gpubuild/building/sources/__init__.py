"""Reading the project: its description, its files and what its build files say."""
