"""`make bench`. None of this is part of the tests."""
