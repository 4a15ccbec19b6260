"""Programs: operators recorded by name, differentiated as operators, and compiled a block at a time.

Static mode, `to_static` and model files all meet here.
"""
