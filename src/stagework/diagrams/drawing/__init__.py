"""The SVG renderer.

`layers` sorts a picture into rows, and `cards` sets its text. From their sizes, `layout` finds every place, with
`columns` for x and `ports` for the lines' ends. `svg` writes it all out.
"""
