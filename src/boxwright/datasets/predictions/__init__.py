"""Reading any tool's predictions. A reader only transcribes; `joining` ties the rows to a data set."""
