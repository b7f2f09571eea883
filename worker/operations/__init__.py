"""Running a deployment and seeing how it is doing."""
