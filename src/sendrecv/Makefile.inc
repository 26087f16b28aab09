libweft_la_SOURCES += \
  src/sendrecv/protocol.h
