"""What a shot will cost and show, from trials that stay short however long the shot takes."""
