"""A formula's text becomes terms, and the terms become a design's columns. Nothing here, or anywhere, runs the text.

syntax -> terms -> functions and scope -> design
"""
