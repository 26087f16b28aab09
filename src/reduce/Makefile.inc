libweft_la_SOURCES += \
  src/reduce/combine.h
