"""The intermediate form: routines of basic blocks of operations on typed registers."""
