libweft_la_SOURCES += \
  src/link/setup.h
