libweft_la_SOURCES += \
  src/reduce/avx2.cc \
  src/reduce/avx512.cc \
  src/reduce/combine.cc \
  src/reduce/combine.h \
  src/reduce/kernel.h \
  src/reduce/narrow_float.h \
  src/reduce/neon.cc \
  src/reduce/scalar.cc \
  src/reduce/target.h \
  src/reduce/vector_formats.h \
  src/reduce/vector_kernel.h
