# Kept runs whose probabilities `make results` averages. Name the members before you see their test scores.
- [mean-pooled-grouped, fast-grouped]
- [mean-pooled-grouped, efficientnet-grouped]
- [mean-pooled-grouped, efficientnet-grouped, fast-grouped]
- [mean-pooled-official, fast-official]
