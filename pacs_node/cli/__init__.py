"""The pacs-node commands. Heavy imports stay inside them, so that --help is quick."""
