"""What a fit says: coefficients, odds ratios, risks and predictions, and the sentences that state them."""
