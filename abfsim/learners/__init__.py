"""What any algorithm is made from: its parameters, what it may know and see, and its parts."""
