vcl 4.1;

backend sync {
    .host = "{{.Upstream}}";
    .first_byte_timeout = 120s;
    .between_bytes_timeout = 120s;
}
{{- if not .Collapse}}

# Carry every request, as the other peers do.
sub vcl_recv {
    return (pass);
}
{{- end}}
