"""A workflow as data: files, the shape of the document, and its stored form."""
