# Build from the repository's root: docker build -f deploy/Dockerfile -t argand .
FROM python:3.13.18-slim-bookworm

ENV PYTHONUNBUFFERED=1
# Any user id can load the compiled model from here, and can compile it again for another CPU.
ENV NUMBA_CACHE_DIR=/var/cache/argand
# A volume that is mounted here keeps the page's history, and takes on the folder's owner.
ENV ARGAND_PAGE_DIR=/var/lib/argand
RUN useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin argand \
    && install -d -o argand -g argand "$NUMBA_CACHE_DIR" "$ARGAND_PAGE_DIR"

COPY README.md constraints.txt pyproject.toml /usr/src/argand/
COPY service /usr/src/argand/service
RUN pip install --no-cache-dir -c /usr/src/argand/constraints.txt /usr/src/argand

# A number, so that Kubernetes can tell that it is not root.
USER 10001
RUN python -m argand.engine.compiling && chmod -R a+rwX "$NUMBA_CACHE_DIR"

# A container's own loopback is out of reach of its published ports.
ENV ARGAND_HTTP_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["argand"]
CMD ["serve"]
