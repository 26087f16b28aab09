libweft_la_SOURCES += \
  src/gpu/cuda.cc \
  src/gpu/driver.cc \
  src/gpu/driver.h \
  src/gpu/hip.cc \
  src/gpu/loaded_library.cc \
  src/gpu/loaded_library.h \
  src/gpu/vendors.h
