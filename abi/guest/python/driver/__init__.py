"""Grades an answer inside the sandbox. It starts at main.py, which makes this package from stdin.

Every trial compiles the modules that it uses, and importing the standard library costs more than most
checks do. So annotations are strings, imports are few, and a module that is rarely needed is imported late.
"""
