"""MPFAN and PCNN, as published and as deployed."""
