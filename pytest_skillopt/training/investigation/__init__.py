"""An optimizer with tools: it reads the train items, tries drafts on them, and hands in finalists."""
