"""The passes that turn spelled-out recurrences into LSTM and GRU ops."""
