#!/bin/bash
# The images' health check: succeeds if /readyz does. It needs no token, certificate or curl.
set -eu
address=${PIXMILL_METRICS_LISTEN:-127.0.0.1:9464}
host=${address%:*}
case $host in
  0.0.0.0) host=127.0.0.1 ;;
  '[::]') host=::1 ;;
esac
exec 3<>"/dev/tcp/${host//[][]/}/${address##*:}"
printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3
read -r -t 4 _ code reason <&3 || exit 1
echo "/readyz: $code $reason"
[[ $code == 200 ]]
