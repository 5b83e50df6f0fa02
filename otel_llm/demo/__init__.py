"""A scripted model on loopback, and the story that it plays. The demo, the examples and the tests share them."""
