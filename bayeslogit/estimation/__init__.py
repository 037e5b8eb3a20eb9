"""Maximum likelihood on arrays: Newton's method, aliasing, separation, profile intervals and Firth's estimate."""
