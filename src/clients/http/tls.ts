/** The codes of the failures of TLS, which trying again does not cure. */
export const TLS_FAULT = /CERT|SELF_SIGNED|^UNABLE_TO_|^ERR_(TLS|SSL|OSSL)_|^EPROTO$/;
