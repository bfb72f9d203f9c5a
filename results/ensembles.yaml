# Kept runs whose probabilities `make results` averages. Name the members before you see their test scores.
- [strong-grouped, fast-6-epochs-grouped]
- [strong-grouped, fast-grouped]
- [strong-grouped, efficientnet-grouped]
- [strong-grouped, efficientnet-grouped, fast-grouped]
- [strong-official, fast-official]
