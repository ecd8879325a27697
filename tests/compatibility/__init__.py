"""What the release promised. Its own code (commit b3d66ed) wrote the JSON files and the archive here.

Add to them at a release. Never write them again to make a test pass.
"""
