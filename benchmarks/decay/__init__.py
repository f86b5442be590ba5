"""Workspace decay: does the next brief say what has gone wrong with the picture, and only that?"""
