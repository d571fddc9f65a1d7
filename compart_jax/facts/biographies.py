"""The design of the biography study, which its file in `studies` and the report both follow."""

FORMATS = ("biography", "qa")
# Whether each population is seen in each format, when the formats are split.
POPULATIONS = {"never seen": (0, 0), "biography only": (1, 0), "Q&A only": (0, 1), "both": (1, 1)}
# The kind of question that follows the id that opens a document, where the usual ones do not.
OPENED = "at the start of a document"
