libweft_la_SOURCES += \
  src/base/environment.cc \
  src/base/environment.h \
  src/base/ip_address.cc \
  src/base/ip_address.h \
  src/base/log.cc \
  src/base/log.h \
  src/base/polite_mutex.cc \
  src/base/polite_mutex.h \
  src/base/settings.cc \
  src/base/settings.h \
  src/base/socket_address.cc \
  src/base/socket_address.h \
  src/base/text.cc \
  src/base/text.h
