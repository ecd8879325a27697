"""Trees, and what an agent does to them: copies, capture, the path policy and patches."""
