"""`geoppd review`: a local server for a page on which a person looks, teaches, counts, corrects and audits."""
