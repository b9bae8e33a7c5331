"""This package decodes images in a process that is limited in time and memory."""
