libweft_la_SOURCES += \
  src/base/codec.h \
  src/base/environment.cc \
  src/base/environment.h \
  src/base/file.cc \
  src/base/file.h \
  src/base/host_port.cc \
  src/base/host_port.h \
  src/base/id_table.h \
  src/base/ip_address.cc \
  src/base/ip_address.h \
  src/base/list.h \
  src/base/log.cc \
  src/base/log.h \
  src/base/polite_mutex.cc \
  src/base/polite_mutex.h \
  src/base/pool.h \
  src/base/settings.cc \
  src/base/settings.h \
  src/base/settings_compat.cc \
  src/base/settings_own.cc \
  src/base/settings_parse.h \
  src/base/socket_address.cc \
  src/base/socket_address.h \
  src/base/text.cc \
  src/base/text.h \
  src/base/word_copy.cc \
  src/base/word_copy.h
