"""A workflow as data: files, the shape of the document, its stored form, and the code that it names."""
