"""Bad input may raise. It may not crash, hang, or take memory out of all proportion."""
