check_LIBRARIES += tests/oracle/liboracle.a
tests_oracle_liboracle_a_SOURCES = tests/oracle/reduction.cc tests/oracle/reduction.h
