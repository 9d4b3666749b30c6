"""The models. This folder is flat, and is exactly the code that ships in a Hub repository."""
