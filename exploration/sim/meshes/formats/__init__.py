"""One reader for each kind of mesh file. Start with `model`.

A reader opens a file and returns a `Model`, which lists the file's parts without unpacking them. The libraries that
decode a format are imported inside the functions that need them, because importing them all takes a second.
"""
