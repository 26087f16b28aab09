libweft_la_SOURCES += \
  src/ofi/provider.h
