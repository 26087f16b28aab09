# Adds Weft to an image with glibc 2.28 or later. With the tarball in the current folder:
#
#   docker build -f Dockerfile --build-arg BASE=nvcr.io/nvidia/pytorch:25.06-py3 -t pytorch-weft .
#
# No Docker engine has run this file.
ARG BASE
FROM ${BASE}
ADD weft-*-linux-*.tar.gz /opt/
ENV PATH=/opt/weft/bin:${PATH} \
    LD_LIBRARY_PATH=/opt/weft/lib${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}} \
    NCCL_NET_PLUGIN=weft \
    NCCL_NET=weft
RUN weft doctor
