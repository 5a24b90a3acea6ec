"""The settings.

`model` lists them, and `services` the keys of one of them. `values` reads a value as written,
`sources` finds the values in a file or in variables, and `loading` lays those over the defaults.
`hints` guesses what a mistake was meant to be.
"""
