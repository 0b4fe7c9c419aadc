"""The models. `table.py` lists them; each fits plain tensors, from which its `Scorer` is built."""
