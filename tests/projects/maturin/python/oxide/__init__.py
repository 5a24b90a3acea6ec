from .oxide import lib

value = lib.value
