"""Filter a picture and give it back as the kind of picture that it was."""
