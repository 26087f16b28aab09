libweft_la_SOURCES += \
  src/sendrecv/protocol.cc \
  src/sendrecv/protocol.h \
  src/sendrecv/receiver.cc \
  src/sendrecv/receiver.h \
  src/sendrecv/sender.cc \
  src/sendrecv/sender.h \
  src/sendrecv/wire.h
