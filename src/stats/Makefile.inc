libweft_la_SOURCES += \
  src/stats/counters.h \
  src/stats/sheet.cc \
  src/stats/sheet.h \
  src/stats/snapshot.h
