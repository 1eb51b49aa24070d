from powerprior_negative_binomial import NegativeBinomial

from powerprior.testing import conformance_tests

test_conformance = conformance_tests(NegativeBinomial)
